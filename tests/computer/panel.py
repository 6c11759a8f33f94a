"""A GTK application that counts what it receives. `python3 panel.py TITLE X Y`

It answers each order on stdin with a line of JSON, once it has dealt with all earlier input.
"""

import json
import sys

import gi

gi.require_versions({"Gdk": "3.0", "Gtk": "3.0"})
from gi.repository import Gdk, GLib, Gtk  # noqa: E402


class Panel(Gtk.Window):
    def __init__(self, title, x, y):
        super().__init__(title=title, resizable=False)
        self.received, self.others = [], []
        self.place = Gtk.Fixed(width_request=380, height_request=400)
        self.add(self.place)
        self.move(x, y)

        self.put(self.menu_bar(), 0, 0)
        self.put(self.button("Save"), 10, 40)
        self.put(self.button("Save all"), 130, 40)
        self.put(self.button("Archive", sensitive=False), 270, 40)
        self.put(self.button("Remove"), 10, 85)
        self.put(self.button("Remove"), 130, 85)
        self.later = self.put(self.button("Later", no_show_all=True), 270, 85)
        self.note = self.put(Gtk.Entry(), 10, 130, "Note")
        self.put(Gtk.Entry(text="hunter2", visibility=False), 195, 130, "Password")
        self.put(self.pad(), 10, 180, "Pad")
        self.put(self.long_list(), 230, 180)
        self.put(Gtk.CheckButton(label="Urgent", active=True), 10, 350)
        self.connect("key-press-event", self.on_key)

    def put(self, widget, x, y, name=None):
        if name:
            widget.get_accessible().set_name(name)
        self.place.put(widget, x, y)
        return widget

    def button(self, label, **properties):
        button = Gtk.Button(label=label, **properties)
        button.connect("clicked", lambda _: self.received.append(["clicked", label]))
        return button

    def menu_bar(self):
        bar, menu = Gtk.MenuBar(), Gtk.Menu()
        for label in ("Export", "Print a copy of it"):
            menu.append(item := Gtk.MenuItem(label=label))
            item.connect("activate", lambda it: self.received.append(["chosen", it.get_label()]))
        bar.append(Gtk.MenuItem(label="File", submenu=menu))
        return bar

    def pad(self):
        pad = Gtk.DrawingArea(width_request=200, height_request=150)
        mask = Gdk.EventMask
        pad.add_events(mask.BUTTON_PRESS_MASK | mask.BUTTON_RELEASE_MASK | mask.SCROLL_MASK)
        pad.add_events(mask.BUTTON1_MOTION_MASK)
        pad.connect("event", self.on_pad)
        return pad

    def long_list(self):
        rows = Gtk.Box(orientation=Gtk.Orientation.VERTICAL)
        for label in ("First", "Second", "Third", "Fourth", "Fifth"):
            rows.add(self.button(label))
        return Gtk.ScrolledWindow(child=rows, width_request=130, height_request=78)

    def on_pad(self, _, event):
        kinds = Gdk.EventType
        names = {kinds.BUTTON_PRESS: "down", kinds.BUTTON_RELEASE: "up", kinds.MOTION_NOTIFY: "to"}
        if event.type == kinds.SCROLL:
            self.received.append(["wheel", event.scroll.direction.value_nick])
        elif event.type in names:
            _, x, y = event.get_root_coords()
            self.received.append([names[event.type], int(x), int(y)])

    def on_key(self, _, event):
        if (name := Gdk.keyval_name(event.keyval)) != "Shift_L":
            self.received.append(["key", name])

    def obey(self, order):
        if order == "reset":
            self.received.clear()
            self.note.set_text("")
            self.note.grab_focus()
            self.later.hide()
            while self.others:
                self.others.pop().destroy()
        elif order == "reveal":
            self.later.show()
        elif order == "cover":
            self.others.append(cover := Gtk.Window(title="Notice"))
            cover.move(*self.get_position())
            cover.set_default_size(120, 90)
            cover.show_all()
        elif order != "report":
            getattr(self, order)()

    def on_order(self, *_):
        if not (order := sys.stdin.readline().strip()):
            return Gtk.main_quit()
        self.catch_up()
        self.obey(order)
        self.catch_up()
        state = {"received": self.received, "note": self.note.get_text()}
        print(json.dumps(state | {"active": self.is_active()}), flush=True)
        return True

    def catch_up(self):
        self.get_display().sync()
        while Gtk.events_pending():
            Gtk.main_iteration()


def announce(*_):
    panel.disconnect(first_focus)
    GLib.idle_add(lambda: print("ready", flush=True))


panel = Panel(sys.argv[1], *map(int, sys.argv[2:]))
first_focus = panel.connect("focus-in-event", announce)
panel.show_all()
GLib.io_add_watch(sys.stdin, GLib.PRIORITY_DEFAULT, GLib.IO_IN | GLib.IO_HUP, panel.on_order)
Gtk.main()
