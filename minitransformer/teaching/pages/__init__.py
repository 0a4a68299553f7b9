"""Turn lessons into HTML that asks no host for anything, for the site and the slides."""
