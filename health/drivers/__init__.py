"""One module for each kind of URL, each with `probe(name, url) -> Probe`."""
