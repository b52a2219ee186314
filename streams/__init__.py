"""Events and the stages that turn them into user state, statistics and trained models."""
