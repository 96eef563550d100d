name: fxplab
channels:
  - conda-forge
dependencies:
  # mxnet 1.9.1 imports only with NumPy below 1.24, whose builds end at Python 3.11.
  - python=3.11
  - numpy=1.23.5
  - jupyterlab>=4.4
  - ipykernel>=7.1
  - ipywidgets>=8.1.5
  - pip
  - pip:
      # The rest comes from pyproject.toml. mxnet is on PyPI only, and is left out where it has no wheel.
      - --editable .[mxnet]
