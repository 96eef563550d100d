import signal

from hypothesis import HealthCheck, settings

# A shell starts a background job with interrupts ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
