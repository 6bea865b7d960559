"""On Vercel, the function that wakes threads. pyproject.toml names it as a subscriber."""

from sayso.platforms.vercel_subscriber import subscriber

wake = subscriber("api.index:app")
