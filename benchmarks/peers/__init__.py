"""Other recommenders and simple baselines, each predicting before it learns."""
