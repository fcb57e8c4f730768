"""An OpenAI-compatible server on loopback that says what a test tells it to."""

import itertools
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ari_hpc.agents.ideas import PERSONAS

FLAGS = ("hard_coded", "violates_rules", "changes_measurement")


def completion(message, finish_reason="stop", **usage):
    choice = {"message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"choices": [choice], **({"usage": usage} if usage else {})}


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call-{name}", "type": "function", "function": function}


class Request(dict):
    """A request's body, with the purpose that its header gives. Other programs send none."""

    def __init__(self, body, purpose, connection=None):
        super().__init__(body)
        self.purpose, self._connection = purpose or "other", connection

    @property
    def is_abandoned(self):
        """Its sender has hung up. A killed process's requests can outlast the start of the next."""
        try:
            return not self._connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionError:
            return True


def kind_of(request):
    return request.purpose


def persona_of(request):
    prompt = request["messages"][1]["content"]
    return next(name for name, outlook in PERSONAS.items() if outlook in prompt)


def fields_of(request):
    return request["response_format"]["json_schema"]["schema"]["properties"]


def filled(form):
    return completion({"content": json.dumps(form)})


def rising(idea):
    return [f"echo {idea} > value.txt"]


class ScriptedModel(ThreadingHTTPServer):
    """The planner's n-th proposal is "Idea n", and the node that gets it follows `script(n)`.

    A step is a shell command, a tool call or a whole completion; after the last comes `finish`.
    `forms` answers the other forms by their purposes, one item at a time where a list is wanted.
    `intercept(request)` may answer first: a body, `(status, body)` or `(status, body, headers)`.
    """

    request_queue_size = 256

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = rising
        self.verdict = lambda request: {}
        self.intercept = lambda request: None
        self.forms = {
            "queries": lambda _: {"keywords": "sparse kernels"},
            "hypotheses": self._hypothesis,
            "critiques": lambda _: {"weakness": "Narrow.", "promise": 6, "feasibility": 6},
            "contract": lambda _: {},
            "stall": lambda _: {"reason": "There is more to gain.", "action": "continue"},
        }
        self.models = [{"id": "scripted"}]
        self.requests = []
        self.headers = []
        self.loops_begun = []
        self._ideas = itertools.count(1)
        # The personas ask side by side, so each has numbers of its own: 1, 4, 7 for the first.
        self._hypotheses = {
            name: itertools.count(first, len(PERSONAS)) for first, name in enumerate(PERSONAS, 1)
        }
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        """Tests kill clients on purpose."""

    def asked(self, kind):
        return [request for request in self.requests if kind_of(request) == kind]

    def answer(self, request):
        match kind_of(request):
            case "planner":
                ideas = itertools.islice(self._ideas, fields_of(request)["proposals"]["minItems"])
                proposals = [{"label": "improve", "direction": f"Idea {n}"} for n in ideas]
                return filled({"proposals": proposals})
            case "judge":
                verdict = {**dict.fromkeys(fields_of(request), 8), "reason": "Sound."}
                return filled(verdict | dict.fromkeys(FLAGS, False) | self.verdict(request))
            case kind if kind in self.forms:
                answer = self.forms[kind]
                if "answers" in fields_of(request):
                    count = fields_of(request)["answers"]["minItems"]
                    return filled({"answers": [answer(request) for _ in range(count)]})
                return filled(answer(request))
            case "agent":
                return self._step(request["messages"])
        return completion({"content": "OK"})

    def _hypothesis(self, request):
        number = next(self._hypotheses[persona_of(request)])
        return {
            "title": f"Hypothesis {number}",
            "hypothesis": f"Method {number} helps.",
            "baselines": ["the start"],
        }

    def _step(self, messages):
        if not (ideas := re.findall(r"Idea (\d+)", messages[1]["content"])):
            return completion({"content": "OK"})
        idea = int(ideas[-1])
        folded = messages[1]["content"].count(" → ")
        done = folded + sum(message["role"] == "assistant" for message in messages)
        if not done:
            self.loops_begun.append(idea)
        steps = [*self.script(idea), call("finish", summary="The score is 987654.")]
        step = steps[min(done, len(steps) - 1)]
        if isinstance(step, str):
            step = call("bash", command=step)
        return step if "choices" in step else completion({"tool_calls": [step]}, "tool_calls")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(200, {"data": self.server.models})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, self.headers["X-Ari-Purpose"], self.connection)
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        answer = self.server.intercept(request) or self.server.answer(request)
        self._send(*(answer if isinstance(answer, tuple) else (200, answer)))

    def _send(self, status, body, headers=None):
        is_text = isinstance(body, str)
        content = (body if is_text else json.dumps(body)).encode()
        self.send_response(status)
        kind = "text/html" if is_text else "application/json"
        for name, value in {"Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
