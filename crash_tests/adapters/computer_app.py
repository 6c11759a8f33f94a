"""A GTK application that enters what it receives in a ledger. `python3 computer_app.py ROOT`

It answers each line on stdin once it has dealt with all earlier input.
"""

import sys
from pathlib import Path

import gi

gi.require_versions({"Gdk": "3.0", "Gtk": "3.0"})
from gi.repository import Gdk, GLib, Gtk  # noqa: E402

ROOT = Path(sys.argv[1])


def land(effect):
    with (ROOT / "ledger").open("ab", buffering=0) as ledger:
        ledger.write(f"landed\t{effect}\n".encode())
    (ROOT / "work" / f"{effect}.done").touch()


def on_text(entry):
    """Typing has landed with its first character, which its text holds only once."""
    text = entry.get_text()
    (ROOT / "typed").write_text(text, "utf-8")
    if text[-1:] == text[:1]:
        land("write")


def catch_up(*_):
    if not sys.stdin.readline():
        return Gtk.main_quit()
    window.get_display().sync()
    while Gtk.events_pending():
        Gtk.main_iteration()
    print("caught up", flush=True)
    return True


def announce(*_):
    window.disconnect(first_focus)
    print("ready", flush=True)


column = Gtk.Box(orientation=Gtk.Orientation.VERTICAL)
for label in ("order", "pay"):
    column.add(button := Gtk.Button(label=label))
    button.connect("clicked", lambda it: land(it.get_label()))
column.add(note := Gtk.Entry())
note.connect("changed", on_text)
note.connect("activate", lambda _: land("submit"))
column.add(pad := Gtk.DrawingArea(width_request=300, height_request=150))
pad.get_accessible().set_name("pad")
pad.add_events(Gdk.EventMask.BUTTON_PRESS_MASK | Gdk.EventMask.SCROLL_MASK)
pad.connect(
    "button-press-event", lambda _, it: it.type == Gdk.EventType.BUTTON_PRESS and land("drag")
)
pad.connect("scroll-event", lambda *_: land("scroll"))

window = Gtk.Window(title="Ledger", child=column)
first_focus = window.connect("focus-in-event", announce)
window.show_all()
GLib.io_add_watch(sys.stdin, GLib.PRIORITY_DEFAULT, GLib.IO_IN | GLib.IO_HUP, catch_up)
Gtk.main()
