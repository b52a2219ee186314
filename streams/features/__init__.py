"""Features of a viewer and a slate of videos. Training, replay and serving all call `Knowledge.rows`."""
