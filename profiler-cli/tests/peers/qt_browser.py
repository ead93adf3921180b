"""Qt WebEngine as a browser that speaks the DevTools protocol on descriptors 3 and 4.

Qt serves that protocol on a WebSocket only, and cannot open a tab through it.
"""

import json
import os
import shlex
import socket
import sys

from PyQt6.QtCore import QSocketNotifier, QTimer, QUrl
from PyQt6.QtNetwork import QNetworkAccessManager, QNetworkRequest
from PyQt6.QtWebEngineWidgets import QWebEngineView
from PyQt6.QtWebSockets import QWebSocket
from PyQt6.QtWidgets import QApplication

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
switches = [word for word in sys.argv if word.startswith(("--disable", "--js-flags", "--single"))]
os.environ.update(
    QT_QPA_PLATFORM="offscreen",
    QTWEBENGINE_DISABLE_SANDBOX="1",
    QTWEBENGINE_REMOTE_DEBUGGING=f"127.0.0.1:{port}",
    QTWEBENGINE_CHROMIUM_FLAGS=shlex.join(switches).replace("'", '"'),
)
application = QApplication(sys.argv[:1])
devtools, network, views, unread = QWebSocket(), QNetworkAccessManager(), [], b""
requests, replies = QSocketNotifier(3, QSocketNotifier.Type.Read), os.fdopen(4, "wb")


def reply(text):
    replies.write(text.encode() + b"\0")
    replies.flush()


def open_view():
    view = QWebEngineView()
    view.resize(800, 600)
    view.load(QUrl("about:blank"))
    view.show()
    views.append(view)
    return view


def forward():
    global unread
    *messages, unread = (unread + os.read(3, 1 << 20)).split(b"\0")
    for message in messages:
        request = json.loads(message)
        if request["method"] == "Target.createTarget":
            target = {"targetId": open_view().page().devToolsId()}
            reply(json.dumps({"id": request["id"], "result": target}))
        elif request["method"] == "Target.closeTarget":
            closed = request["params"]["targetId"]
            views[:] = [view for view in views if view.page().devToolsId() != closed]
            reply(json.dumps({"id": request["id"], "result": {}}))
        else:
            devtools.sendTextMessage(message.decode())


def ask_for_address():
    network.get(QNetworkRequest(QUrl(f"http://127.0.0.1:{port}/json/version")))


def connect(answer):
    if body := bytes(answer.readAll()):
        devtools.open(QUrl(json.loads(body)["webSocketDebuggerUrl"]))
    else:
        QTimer.singleShot(50, ask_for_address)


requests.setEnabled(False)
requests.activated.connect(forward)
devtools.connected.connect(lambda: requests.setEnabled(True))
devtools.textMessageReceived.connect(reply)
network.finished.connect(connect)
open_view()
ask_for_address()
application.exec()
