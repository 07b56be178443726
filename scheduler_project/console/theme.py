"""django-unfold's settings. The settings module imports this, so it may import no model."""

from typing import Any

TITLE = "Agenda de Execuções"

_BLUES = {
    "50": "oklch(97% .014 254.6)",
    "100": "oklch(93.2% .032 255.6)",
    "200": "oklch(88.2% .059 254.1)",
    "300": "oklch(80.9% .105 251.8)",
    "400": "oklch(70.7% .165 254.6)",
    "500": "oklch(62.3% .19 259.8)",
    "600": "oklch(52% .19 262.9)",
    "700": "oklch(46% .19 264.4)",
    "800": "oklch(42.4% .17 265.6)",
    "900": "oklch(37.9% .146 265.5)",
    "950": "oklch(28.2% .091 267.9)",
}


def unfold_settings(static_url: str) -> dict[str, Any]:
    return {
        "SITE_TITLE": TITLE,
        "SITE_HEADER": TITLE,
        "SITE_URL": None,
        "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{static_url}console/icon.svg"}],
        "COLORS": {"primary": _BLUES},
        "STYLES": [
            f"{static_url}console/{name}.css" for name in ("shell", "parts", "charts", "steps", "companies")
        ],
        "SCRIPTS": [f"{static_url}console/{name}.js" for name in ("console", "forms")],
    }
