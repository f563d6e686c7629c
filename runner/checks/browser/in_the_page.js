// Runs in a page, for loading.py. It finds the page's longest passages and says where they are drawn.
() => {
  const NOT_TEXT = "head, script, style, noscript, select, textarea, iframe, canvas, video, audio, object, title, desc";
  // A page may well hide these until they are asked for.
  const ON_DEMAND = "nav, aside, dialog, details:not([open]), [popover], [role=dialog], [role=tabpanel], [role=menu]";
  const MOST_PASSAGES = 6, SMALLEST_LINE = 5;

  const within = (root) => [...root.querySelectorAll("*")].flatMap(
    (element) => [element, ...(element.shadowRoot ? within(element.shadowRoot) : [])]);
  const elements = within(document);
  const words = (node) => node.data.trim().replace(/\s+/g, " ");
  const texts = elements.filter((element) => !element.closest(NOT_TEXT))
    .flatMap((element) => [...element.childNodes])
    .filter((node) => node.nodeType === Node.TEXT_NODE && words(node));
  const prose = texts.filter((node) => !node.parentElement.closest(ON_DEMAND));
  const passages = (prose.length ? prose : texts)
    .sort((one, other) => words(other).length - words(one).length).slice(0, MOST_PASSAGES);

  const lines = (node) => {
    const range = new Range();
    range.selectNodeContents(node);
    return [...range.getClientRects()].filter((line) => line.height >= SMALLEST_LINE);
  };
  const isDrawn = (element) => {
    const box = element.getBoundingClientRect();
    return box.width > 1 && box.height > 1 && element.checkVisibility({ checkOpacity: true, checkVisibilityCSS: true });
  };
  const isPicture = (element) => element.matches("img, svg, canvas, input")
    || getComputedStyle(element).backgroundImage.includes("url(");
  const twoFrames = () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));

  // A constructed sheet, since a page's Content-Security-Policy may forbid a <style>.
  const noText = new CSSStyleSheet();
  noText.replaceSync(`* { -webkit-text-fill-color: transparent !important; text-shadow: none !important;
      -webkit-text-stroke-color: transparent !important; transition: none !important }
    text, tspan, textPath { fill: transparent !important }
    [data-shaped-as-text] { background: none !important }`);

  return {
    passages: passages.map(words),
    hasPicture: elements.some((element) => isPicture(element) && isDrawn(element)),
    // What these show mostly comes from another host, or is not fetched.
    hasPlayer: elements.some((element) => element.matches("iframe, video, audio, embed, object") && isDrawn(element)),

    // Scrolls down to one passage, and gives the lines of each that are on the screen then.
    async scrollTo(number) {
      const [line] = lines(passages[number]);
      if (!line) return [];
      passages[number].parentElement.scrollIntoView({ block: "nearest", behavior: "instant" });
      const top = scrollY + (lines(passages[number])[0] ?? line).top - innerHeight / 3;
      window.scrollTo({ top, left: 0, behavior: "instant" });
      await twoFrames();  // for a page that reveals its text as it is scrolled to
      return passages.map((node) => lines(node)
        .filter((line) => line.bottom > 0 && line.top < innerHeight && line.right > 0 && line.left < innerWidth)
        .map((line) => [line.left, line.top, line.right, line.bottom].map(Math.round)));
    },

    showText(isShown) {
      for (const element of isShown ? [] : elements) {
        if (getComputedStyle(element).backgroundClip === "text") element.dataset.shapedAsText = "";
      }
      const others = document.adoptedStyleSheets.filter((sheet) => sheet !== noText);
      document.adoptedStyleSheets = isShown ? others : [...others, noText];
    },
  };
}
