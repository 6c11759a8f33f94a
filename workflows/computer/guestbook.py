"""A small GTK application. Each press of Sign adds a line to the file that it is given."""

import sys

import gi

gi.require_version("Gtk", "3.0")
from gi.repository import Gtk  # noqa: E402


def sign(_):
    with open(sys.argv[1], "a", encoding="utf-8") as book:
        print(name.get_text(), file=book)
    status.set_text(f"Welcome, {name.get_text()}")


name, button, status = Gtk.Entry(), Gtk.Button(label="Sign"), Gtk.Label(label="Nobody has signed")
name.get_accessible().set_name("Your name")
button.connect("clicked", sign)

column = Gtk.Box(orientation=Gtk.Orientation.VERTICAL, spacing=12, margin=24)
for widget in (name, button, status):
    column.add(widget)
window = Gtk.Window(title="Guest book", child=column, default_width=320)
window.connect("focus-in-event", lambda *_: print("ready", flush=True))
window.show_all()
Gtk.main()
