"""The one widget through which every view is drawn."""

import itertools
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import traitlets

from fxplab.widgets.markup import Content, stylesheet
from fxplab.widgets.plotly_bundle import plotly_bundle

_serials = itertools.count()


def _follow_the_browsers_shell(widget: ipywidgets.Widget) -> None:
    """Have a widget's messages handled on the subshell that the browser names, as ipykernel once did for all.

    ipykernel 7.4 passes them to the shell that last wrote to the widget instead, which is the one that runs cells.
    """
    if hasattr(widget.comm, "_reply_subshell_for"):
        widget.comm._reply_subshell_for = lambda _data, named: named


class Panel(anywidget.AnyWidget):
    """Shows HTML with plotly figures in it, and passes on the commands that are clicked there.

    A frame is the content for one position of `slider`. The browser keeps the frames of one `context`, so that it can
    follow the slider without waiting for the kernel, and it dims a frame that belongs to another position.
    """

    _esm = Path(__file__).with_name("panel.js").read_text(encoding="utf-8")
    _css = stylesheet("panel")
    _frame = traitlets.Dict().tag(sync=True)
    _slider = traitlets.Unicode().tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)
    _companions = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _fetches_plotly = traitlets.Bool().tag(sync=True)  # one panel of each Lab does

    def __init__(
        self, on_command: Callable[..., None], slider: ipywidgets.IntSlider, fetches_plotly: bool = False
    ) -> None:
        own_id = uuid.uuid4().hex
        super().__init__(model_id=own_id, _id=own_id, _slider=slider.model_id, _fetches_plotly=fetches_plotly)
        _follow_the_browsers_shell(self)
        self._on_command, self._context_number = on_command, -1
        self._context: object = None
        self.content: Content | None = None  # None while what is shown is out of date
        self.sent_ahead: dict[int, object] = {}  # by point, a stamp of what the browser has
        self.viewers = 0
        self.on_msg(self._on_message)

    def keep_responsive(self, *others: ipywidgets.Widget) -> None:
        """Have these widgets heard while a cell runs, as this one is. Their handlers may then run on another thread."""
        for other in others:
            _follow_the_browsers_shell(other)
        self._companions = [*self._companions, *(other.model_id for other in others)]

    def show(self, content: Content, point: int, context: object = None) -> None:
        """Show this now. Without a context, the browser keeps no other frame."""
        position = point if content.html else "any"  # an empty panel need not hear of every step
        if content == self.content and position == self._frame["point"] and context == self._context:
            return
        self._enter(context)
        self.content = content
        self._frame = self._framed(content, position)

    def show_stale(self, context: object = None) -> None:
        """Dim what is shown, until there is something current."""
        if self.content is not None or context != self._context:
            self._enter(context)
            self.content = None
            self._frame = self._frame | {"point": None, "context": self._context_number}

    def send_ahead(self, content: Content, point: int) -> None:
        """Give the browser a frame of the present context, for when the slider gets there."""
        self.send({"frame": self._framed(content, point)})

    def _enter(self, context: object) -> None:
        if context is None or context != self._context:
            self._context, self._context_number, self.sent_ahead = context, next(_serials), {}

    def _framed(self, content: Content, point: int | str) -> dict[str, Any]:
        return {"context": self._context_number, "point": point, "html": str(content.html), "figures": content.figures}

    def _on_message(self, _widget: object, message: list[Any], _buffers: object) -> None:
        if message == ["plotly"]:
            # A page asks once. As a trait, the bundle would be sent for each widget and saved in the notebook.
            self.send({"plotly": True}, [plotly_bundle()])
        elif message in (["opened"], ["closed"]):
            self.viewers = max(self.viewers + (1 if message == ["opened"] else -1), 0)
            self.sent_ahead = {}
            self._on_command(self, "refresh")
        else:
            self._on_command(self, *message)
