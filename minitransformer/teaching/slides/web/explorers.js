// An explorer has the keyboard once it is clicked or reached by Tab. The keys of a
// presenter's remote control, and Escape, give it back to the slides.

const LEAVING = {
  PageDown: () => window.Reveal.next(),
  PageUp: () => window.Reveal.prev(),
  Escape: () => {},
};

function leave(event) {
  if (event.key in LEAVING) {
    event.preventDefault();
    document.activeElement.blur();
    window.focus();
    LEAVING[event.key]();
  }
}

for (const frame of document.querySelectorAll("iframe")) {
  const listen = () => frame.contentWindow.addEventListener("keydown", leave, true);
  listen();
  frame.addEventListener("load", listen);
}

// Tab must not reach an explorer or a link that is not on the screen.
function keepFocusOnSlide({ currentSlide }) {
  for (const slide of window.Reveal.getSlides()) slide.inert = slide !== currentSlide;
}

window.Reveal.on("ready", keepFocusOnSlide);
window.Reveal.on("slidechanged", keepFocusOnSlide);
