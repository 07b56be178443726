"""One module a screen. A view takes the request and the `ConsoleScheduler` of the company in its URL."""
