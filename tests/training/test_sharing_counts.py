"""Every learner reads `stationary` in the same way."""

import numpy as np
import pytest

import drmg

GAME = "random:states=3,actions=2,horizon=3"
LEARNERS = [
    (drmg.learn, GAME, {"episodes": 200}),
    (drmg.learn, GAME, {"episodes": 200, "algorithm": "mornavi", "bonus_scale": 1e-4}),
    (drmg.learn, "random-linear:states=6,features=3", {"episodes": 50}),
    (drmg.learn_generative, GAME, {"samples": 500}),
    (drmg.learn_generative, GAME, {"samples": 500, "algorithm": "dr-nvi"}),
]


@pytest.mark.parametrize(("learn", "game", "settings"), LEARNERS)
def test_any_false_keeps_steps_apart_and_text_is_refused(learn, game, settings):
    def history(stationary):
        return learn(drmg.load_game(game), drmg.TV(0.1), stationary=stationary, **settings).history

    assert history(np.False_).equals(history(False))
    assert not history(True).equals(history(False))
    with pytest.raises(ValueError, match="stationary must be true or false"):
        history("no")
