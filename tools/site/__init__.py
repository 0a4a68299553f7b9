"""Write the course as static pages that ask no other host:  python -m tools.site [DIR]"""
