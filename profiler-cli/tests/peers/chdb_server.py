"""Puts as much of ClickHouse's HTTP interface before chdb as renderprof uses.

usage: chdb_server.py PORT FOLDER
"""

import gzip
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from chdb import session

folder = Path(sys.argv[2])
database = session.Session(str(folder / "data"))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if insert := parse_qs(urlsplit(self.path).query).get("query"):
            (folder / "rows").write_bytes(gzip.decompress(body))
            statement = insert[0].replace("FORMAT", f"FROM INFILE '{folder}/rows' FORMAT")
        else:
            statement = body.decode()
        try:
            status, reply = 200, database.query(statement, "TabSeparated").bytes()
        except Exception as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
