"""How long runs usually take, and by when they must be done. Alerts, the forecast and the screens read it."""
