// The script that a page includes; docs/widget.md is its manual. The server drops comments that have a line to themselves.
(() => {
  "use strict";
  const script = document.currentScript;
  const queued = window.nextread;
  if (!script || queued?.loaded) return;

  const STORE = "nextread";
  const SESSION_MS = 30 * 60e3;
  const HISTORY_MS = 7 * 864e5;
  const IN_VIEW_MS = 500;
  const TIMEOUT_MS = 5000;
  // Proxies commonly refuse an address of over 8 kB.
  const MAX_QUERY = 7000;
  const STYLE = `
    :where(.nextread-list){display:grid;grid-template-columns:repeat(auto-fill,minmax(min(100%,17em),1fr));gap:1em;margin:0;padding:0;list-style:none}
    :where(.nextread-link){display:flex;gap:.75em;align-items:start;color:inherit;text-decoration:none}
    :where(.nextread-image){flex:none;width:6em;aspect-ratio:3/2;object-fit:cover}
    :where(.nextread-section){display:block;font-size:.75em;text-transform:uppercase;opacity:.75}
    :where(.nextread-title){font-weight:600;overflow-wrap:anywhere}
    :where(.nextread-link:hover .nextread-title){text-decoration:underline}`;

  const options = script.dataset;
  const site = options.site;
  const consent = CONSENT_BY_SITE;
  const needsConsent = options.consent === "required" || (consent.required && !consent.exempt.includes(site?.toLowerCase()));
  const endpoint = (path) => new URL(`v1/${path}`, script.src);
  const randomId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  // Nothing that goes wrong here may reach the page.
  const guarded = (action) => async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      console.warn("nextread:", error);
    }
  };

  // The reader. `choice` is what the page has said of consent; until it does, the choice that was kept holds.

  let choice;
  let givenReader = options.reader;

  function load() {
    try {
      return JSON.parse(localStorage.getItem(STORE)) ?? {};
    } catch {
      return {};
    }
  }

  // Returns what this browser keeps of its reader, after `change`. An anonymous reader has no `reader` and no history.
  function remember(change) {
    const kept = load();
    const allowed = choice ?? kept.allowed;
    const blank = { seen: [], read: [], passed: [] };
    if (!(allowed ?? !needsConsent)) return blank;
    const reader = givenReader || (options.tracker ? undefined : (kept.own && kept.reader) || randomId() + randomId());
    const idle = Date.now() - kept.at;
    const memory = { ...blank, ...(kept.reader === reader && idle < HISTORY_MS && kept), reader, allowed, own: !givenReader };
    if (idle > SESSION_MS) memory.read = [...memory.read, ...memory.seen.splice(0)].slice(-24);
    memory.at = Date.now();
    change?.(memory);
    try {
      localStorage.setItem(STORE, JSON.stringify(memory));
    } catch {
      // An id that cannot be kept would make a new reader of each view.
      return { ...blank, reader: givenReader, allowed };
    }
    return memory;
  }

  function setConsent(allowed) {
    choice = allowed === true;
    if (choice) remember(page && noteView);
    else if (needsConsent) localStorage.removeItem(STORE);
    else localStorage.setItem(STORE, '{"allowed":false}');
  }

  // `reader` is the one for whom the list was made, since its id holds for nobody else.
  async function report(events, reader) {
    const memory = remember();
    const sender = { site, reader: memory.reader && reader, consent: memory.allowed };
    events = events.map((event) => ({ ...event, ...sender, id: randomId() }));
    if (options.tracker) return events.forEach((event) => window[options.tracker](JSON.parse(JSON.stringify(event))));
    // A text body needs no preflight, and `keepalive` lets a click outlive its page.
    const request = { method: "POST", body: JSON.stringify(events), keepalive: true, credentials: "omit" };
    await check(await fetch(endpoint("events"), request));
  }
  const send = guarded(report);

  async function check(response) {
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
    return answer;
  }

  // The page, which a single-page site replaces without loading this script again.

  let page;

  function noteView(memory) {
    if (!page.isFront) memory.seen = [...memory.seen.filter((name) => name !== page.name), page.name].slice(-20);
  }

  function currentPage() {
    const url = new URL(location.href);
    if (!/^#!?\//.test(url.hash)) url.hash = "";
    url.search = url.search.slice(1).split("&").filter((pair) => !/^(utm_|\w*clid=)/.test(pair)).join("&");
    const article = document.querySelector("[data-nextread-article]")?.dataset.nextreadArticle || undefined;
    const isFront = !article && url.href === `${url.origin}/`;
    return { name: article ?? url.href, article, url: url.href, isFront, listed: [], filling: Promise.resolve() };
  }

  function scan() {
    const found = currentPage();
    if (found.name !== page?.name) {
      found.referrer = page ? location.hostname : document.referrer.split("/")[2];
      page = found;
      const { article, url, referrer } = page;
      send([{ type: "view", article, url, referrer }], remember(noteView).reader);
    }
    for (const element of document.querySelectorAll("[data-nextread]")) {
      const block = blocks.get(element) ?? addBlock(element);
      if (block.page === page) continue;
      block.page = page;
      block.list = null;
      // One after the other, so that each can leave out what the others have.
      page.filling = page.filling.then(guarded(() => fill(element, block, found.name)));
    }
  }

  // Blocks. One has a `list` while it shows that list, or a control's own links, for the present page.

  const blocks = new WeakMap();

  function addBlock(element) {
    const block = { articles: new WeakMap() };
    blocks.set(element, block);
    const onClick = guarded((event) => event.button < 2 && clicked(element, block, event.target.closest("a[href]")));
    element.addEventListener("click", onClick, true);
    element.addEventListener("auxclick", onClick, true);
    return block;
  }

  async function ask(placement, n) {
    const { reader, seen, read, passed } = remember();
    const history = { passed, read, seen: seen.filter((name) => name !== page.name), exclude: page.listed.slice(0, 500) };
    const join = (names) => names.map((name) => name.replaceAll(",", "\\,")).join();
    const url = endpoint("recommendations");
    const fields = { site, reader, placement, n, article: page.isFront ? "" : page.name, referrer: page.referrer };
    do {
      for (const [name, names] of Object.entries(history)) fields[name] = join(names);
      url.search = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
    } while (url.search.length > MAX_QUERY && Object.values(history).find((names) => names.length)?.shift());
    return { ...(await check(await fetch(url, { credentials: "omit", signal: AbortSignal.timeout(TIMEOUT_MS) }))), reader };
  }

  async function fill(element, block, pageName) {
    const isCurrent = () => page.name === pageName && block.page === page;
    if (!isCurrent()) return;
    const { nextread: placement, n = placement ? "" : 5 } = element.dataset;
    let list;
    let items = [];
    try {
      list = await ask(placement, n);
      items = list.items.filter((item) => item.title && /^https?:\/\//i.test(item.url));
    } finally {
      if (isCurrent()) draw(element, block, items);
    }
    if (!isCurrent() || (list.model && !items.length)) return;
    page.listed.push(...(list.model ? items.map((item) => item.article) : links(element).map((link) => link.href)));
    block.list = list;
    watch(element, block, list);
  }

  function make(tag, name, properties, ...children) {
    const node = Object.assign(document.createElement(tag), { className: `nextread-${name}` }, properties);
    node.append(...children.filter(Boolean));
    return node;
  }

  // With no items, the element shows what the site put in it.
  function draw(element, block, items) {
    if (block.drawn?.parentNode === element) element.replaceChildren(...block.own);
    element.classList.toggle("nextread-filled", items.length > 0);
    if (!items.length) return;
    const rows = items.map(({ article, url, title, image, category }) => {
      const picture = /^https?:\/\//i.test(image) && make("img", "image", { loading: "lazy", alt: "", src: image });
      if (picture) picture.onerror = () => picture.remove();
      const text = make("span", "text", {}, category && make("span", "section", {}, category), make("span", "title", {}, title));
      const link = make("a", "link", { href: url }, picture, text);
      block.articles.set(link, article);
      return make("li", "item", {}, link);
    });
    block.own = [...element.childNodes];
    block.drawn = make("ol", "list", {}, ...rows);
    element.replaceChildren(block.drawn);
  }

  const links = (element) => [...element.querySelectorAll("a[href]")].filter((link) => link.getClientRects().length);

  // A block is in view once half of it, or half a window of it, has been in a visible tab for a moment.
  function watch(element, block, list) {
    let timer;
    const later = guarded(() => {
      if (block.list !== list || list.isShown) return observer.disconnect();
      if (document.hidden) return (timer = setTimeout(later, IN_VIEW_MS));
      if (links(element).length) send(shown(element, block), list.reader);
    });
    const observer = new IntersectionObserver((entries) => {
      const { intersectionRatio, intersectionRect } = entries.at(-1);
      if (intersectionRatio >= 0.5 || intersectionRect.height >= innerHeight / 2) timer ||= setTimeout(later, IN_VIEW_MS);
      else timer = clearTimeout(timer);
    }, { threshold: Array.from({ length: 21 }, (_, step) => step / 40) });
    observer.observe(element);
  }

  // The block's `shown` event, or none if it has had one.
  function shown(element, block) {
    if (block.list.isShown) return [];
    block.list.isShown = true;
    const items = links(element).map((link) => block.articles.get(link)).filter(Boolean);
    remember((memory) => (memory.passed = [...memory.passed, ...items].slice(-40)));
    return [{ type: "shown", article: block.page.article, url: block.page.url, list: block.list.id, items }];
  }

  function clicked(element, block, link) {
    const article = block.articles.get(link);
    if (!block.list || !element.contains(link) || (block.list.model && !article)) return;
    const click = { list: block.list.id, ...(article ? { article } : { url: link.href }) };
    send([...shown(element, block), click], block.list.reader);
    remember((memory) => (memory.passed = memory.passed.filter((name) => name !== article)));
  }

  // The page's commands, and the start.

  const commands = {
    consent: setConsent,
    reader: (id) => (givenReader = id ? String(id) : undefined),
    goal: (name) => send([{ type: "goal", name }], remember().reader),
  };
  const push = guarded(([name, value]) => commands[name](value));
  window.nextread = { loaded: true, push };
  if (Array.isArray(queued)) queued.forEach((command) => push(command));

  const start = guarded(() => {
    let pending;
    const scanSoon = () => (pending ||= setTimeout(guarded(() => {
      pending = 0;
      scan();
    }), 50));
    new MutationObserver(scanSoon).observe(document, { childList: true, subtree: true, attributeFilter: ["data-nextread-article"] });
    addEventListener("popstate", scanSoon);
    window.navigation?.addEventListener?.("currententrychange", scanSoon);
    scan();
    // Unlike a style element, this needs no leave from a Content Security Policy.
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLE);
    document.adoptedStyleSheets = [sheet, ...document.adoptedStyleSheets];
  });
  const startWhenReady = () => {
    if (document.prerendering) document.addEventListener("prerenderingchange", startWhenReady, { once: true });
    else if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", startWhenReady);
    else start();
  };
  startWhenReady();
})();
