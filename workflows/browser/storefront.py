"""A shop with one form, on this machine only."""

from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

HEAD = """<!doctype html><meta charset="utf-8"><title>The Tea Shop</title>
<body style="font: 20px sans-serif; margin: 3em">"""
FORM = """<h1>The Tea Shop</h1>
<form method="post" action="/orders">
  <p><label>Your name <input name="customer" required></label>
  <p><label>Item <select name="item"><option>Cup<option>Kettle<option>Teapot</select></label>
  <p><label><input type="checkbox" name="wrapped"> Wrap it</label>
  <p><button>Place order</button>
</form>"""
THANKS = '<h1>Thank you</h1><p>{}</p><a href="/invoice.txt" download>Invoice</a>'


class Storefront(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.orders: list[str] = []


class Handler(BaseHTTPRequestHandler):
    server: Storefront

    def do_GET(self) -> None:
        orders = self.server.orders
        if self.path == "/":
            self.reply(HEAD + FORM)
        elif self.path == "/thanks" and orders:
            self.reply(HEAD + THANKS.format(escape(orders[-1])))
        elif self.path == "/invoice.txt" and orders:
            self.reply(f"Invoice {len(orders)}: {orders[-1]}\n", "text/plain")
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        wrapping = ", wrapped" if "wrapped" in form else ""
        self.server.orders.append(f"{form['item']} for {form['customer']}{wrapping}")
        self.send_response(303)
        self.send_header("Location", "/thanks")
        self.end_headers()

    def reply(self, body: str, kind: str = "text/html") -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args: object) -> None:
        pass
