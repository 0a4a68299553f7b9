"""Fonts as CSS that holds them, so that a page looks the same on every machine."""

import base64

from minitransformer.teaching.pages.npm import Package

MATHS_FONT = Package(
    "@fontsource/stix-two-math",
    "5.3.0",
    "sha512-negoeozw6VSXjZMozwKRSm/dhCQT62csZcuea9I8KYqPaZq/8KbbBBrA02ZHF7AyuR5mVML/p+q0bwFuSIf2GQ==",
)


def font_faces(package: Package, family: str, *faces: str) -> str:
    """A face is a weight and a style, as in "400-italic". The licence goes along."""
    name = package.name.rpartition("/")[2]
    paths = (f"files/{name}-latin-{face}.woff2" for face in faces)
    licence, *files = package.read("LICENSE", *paths)
    rules = [f"/* {family}: {licence.decode()} */"]
    for face, file in zip(faces, files, strict=True):
        weight, style = face.split("-")
        rules.append(
            f'@font-face {{ font-family: "{family}"; font-weight: {weight}; '
            f"font-style: {style}; "
            f"src: url(data:font/woff2;base64,{base64.b64encode(file).decode()}); }}"
        )
    return "\n".join(rules) + "\n"
