"""A free model and a paid one on the scripted server. Each signs its answers, and notes what it has answered."""

import math
import threading

from support.model_server import Response, completion
from support.translator import answering, texts_of

ROUTES = '[routes]\nfree = { model = "openai/free" }\npaid = { model = "openai/paid" }\n'
USED_UP = Response({"error": {"code": "insufficient_quota"}}, 429)
DOWN = Response({}, 503)
TOO_LONG = Response({"error": {"message": "over the maximum context length"}}, 400)


def signed(route, text):
    return f"{text.upper()} {route}"


class TwoRoutes:
    """After `free_calls` more calls, the free model gives its `refusal`."""

    def __init__(self, project, model):
        project.configure(ROUTES)
        model.default = self
        self.free_calls, self.refusal, self.most_items = math.inf, USED_UP, math.inf
        self.refused = 0
        # The texts for which the free model is down.
        self.unlucky = set()
        self._answered, self._lock = [], threading.Lock()

    def __call__(self, request):
        route, texts = request.body["model"], texts_of(request)
        with self._lock:
            if len(texts) > self.most_items:
                return TOO_LONG
            if route == "free" and self.free_calls <= 0:
                self.refused += 1
                return self.refusal
            if route == "free" and self.unlucky.intersection(texts):
                return DOWN
            self.free_calls -= route == "free"
            self._answered += [(route, text) for text in texts]
        return completion(answering(lambda text: signed(route, text))(request), model=route)

    def take_answered(self):
        """Each route and text that was answered since the last time."""
        with self._lock:
            answered, self._answered = self._answered, []
        return answered
