"""A front page that learns which headline gets clicked.

pip install fastapi uvicorn
uvicorn headlines:app --app-dir examples --workers 4
karmed experiment status headline
karmed experiment export headline | karmed evaluate - -p "BetaThompson()"  # After ten minutes.
"""

import html
import logging
import os
from datetime import timedelta

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

import karmed as ka

# Every worker makes this call. The first creates the experiment, and the others open it.
experiment = ka.Experiment.create(
    "headline",
    arms=["Ten arms, one rule", "What bandits know", "Stop splitting evenly"],
    policy=ka.Auto(epsilon=0.05),  # A little even traffic lets the log judge other policies.
    default_reward=0.0,
    window=timedelta(minutes=10),
    store=os.environ.get("KARMED_STORE", "experiments.db"),
)
app = FastAPI()


@app.get("/", response_class=HTMLResponse)
def front_page() -> str:
    decision = experiment.decide()
    return f'<a href="/story?decision={decision.id}">{html.escape(decision.arm)}</a>'


@app.get("/story", response_class=HTMLResponse)
def story(decision: str = "") -> str:
    try:
        experiment.reward(decision, 1.0)
    except (ka.UnknownDecisionError, ka.WindowClosedError) as error:
        # The reader still gets the story. A late click is kept, and `status` shows it.
        logging.getLogger(__name__).warning("A click did not count: %s", error)
    return "<p>The story.</p>"
