"""One module a screen. A view takes the request and the `Desk` of the company in its URL."""
