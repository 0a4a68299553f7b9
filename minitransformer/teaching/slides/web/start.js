// Starts reveal.js. The slides have one size, and are scaled whole to the screen.

window.Reveal.initialize({
  width: 1280,
  height: 720,
  margin: 0,
  maxScale: 4,
  center: false,
  display: "flex",
  transition: "none",
  controls: false,
  hash: true,
  hashOneBasedIndex: true,
  scrollActivationWidth: null,
  pdfSeparateFragments: false,
  plugins: [window.RevealNotes],
});
