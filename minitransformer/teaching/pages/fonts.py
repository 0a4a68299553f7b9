"""Put fonts into CSS, so that a page looks the same on every machine."""

import base64

from minitransformer.teaching.pages.npm import Package


def font_source(woff2: bytes) -> str:
    """Return the `src` property that holds this font."""
    return f"src: url(data:font/woff2;base64,{base64.b64encode(woff2).decode()})"


def font_faces(package: Package, family: str, *faces: str) -> str:
    """Return the CSS for faces such as "400-italic", with the font's licence."""
    name = package.name.rpartition("/")[2]
    paths = (f"files/{name}-latin-{face}.woff2" for face in faces)
    licence, *files = package.read("LICENSE", *paths)
    rules = [f"/* {family}: {licence.decode()} */"]
    for face, file in zip(faces, files, strict=True):
        weight, style = face.split("-")
        rules.append(
            f'@font-face {{ font-family: "{family}"; font-weight: {weight}; '
            f"font-style: {style}; {font_source(file)}; }}"
        )
    return "\n".join(rules) + "\n"
