"""What the site and the slides share: lessons as HTML that asks no host for anything."""
