// Renders the view that the URL fragment selects. All markup is pre-rendered and escaped; this script only decodes it.
const CASES_PER_PAGE = 100;
const getElement = (id) => document.getElementById(id);
const filters = getElement('filters');
const payloadsById = {};
const scrollPositions = {};
let lastHash = location.hash;
let lastClickedLink;
let phrases;
let visibleCount = CASES_PER_PAGE;

function decodePayload(id) {
  if (!payloadsById[id]) {
    const bytes = Uint8Array.from(atob(getElement(id).textContent), (character) => character.charCodeAt(0));
    payloadsById[id] = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip'))).json();
  }
  return payloadsById[id];
}

function fillPlaceholders(markup) {
  return markup.replace(/\0(\d+)\0/g, (_, number) => phrases[number]);
}

function buildHash(query, entry) {
  const parameters = new URLSearchParams(query);
  parameters.set('view', 'cases');
  parameters.delete('case');
  if (entry) parameters.set('case', entry.id);
  return `#${parameters}`;
}

function filterEntries(index, query) {
  const words = (query.get('q') ?? '').toLowerCase().split(/\s+/);
  const facetFilters = [...query].filter(([facet]) => facet in (index[0]?.facets ?? {}));
  return index.filter(
    (entry) =>
      facetFilters.every(([facet, value]) => entry.facets[facet].includes(value)) &&
      words.every((word) => entry.searchText.includes(word)),
  );
}

function showList(query, matches) {
  for (const field of filters.elements) field.value = query.get(field.name) ?? '';
  getElement('scenario').hidden = !query.has('scenario');
  getElement('count').textContent = matches.length.toLocaleString('en');
  getElement('no-match').hidden = matches.length > 0;
  getElement('more').hidden = matches.length <= visibleCount;
  const createLink = (entry) =>
    Object.assign(document.createElement('a'), {
      className: 'line',
      href: buildHash(query, entry),
      innerHTML: fillPlaceholders(entry.listItem),
    });
  getElement('list').replaceChildren(...matches.slice(0, visibleCount).map(createLink));
}

function showCase(query, matches, entry, markup) {
  const entryIndex = matches.indexOf(entry);
  getElement('detail').innerHTML = fillPlaceholders(markup);
  getElement('back').href = buildHash(query);
  getElement('position').textContent = entryIndex < 0 ? '' : `${entryIndex + 1} / ${matches.length}`;
  for (const [id, neighbour] of Object.entries({ previous: matches[entryIndex - 1], next: matches[entryIndex + 1] })) {
    if (neighbour) getElement(id).href = buildHash(query, neighbour);
    else getElement(id).removeAttribute('href');
  }
}

/** Render the current view. Resolves to its element, or to undefined if the URL fragment changed in the meantime. */
async function renderView() {
  const hash = location.hash;
  const query = new URLSearchParams(hash.slice(1));
  let view = 'overview';
  if (query.has('view') || query.has('case')) {
    const index = await decodePayload('index');
    phrases = await decodePayload('phrases');
    const entry = index.find((candidate) => candidate.id === query.get('case'));
    const chunk = entry && (await decodePayload(`chunk-${entry.chunk}`));
    if (hash !== location.hash) return;
    view = entry ? 'case' : 'cases';
    if (entry) showCase(query, filterEntries(index, query), entry, chunk[entry.offset]);
    else showList(query, query.has('case') ? [] : filterEntries(index, query));
  }
  for (const id of ['overview', 'cases', 'case']) getElement(id).hidden = id !== view;
  getElement('to-overview').ariaCurrent = view === 'overview';
  getElement('to-cases')?.setAttribute('aria-current', view !== 'overview');
  getElement('other-language').hash = lastHash = hash;
  return getElement(view);
}

addEventListener('hashchange', async () => {
  const previousHash = lastHash;
  scrollPositions[previousHash] = scrollY;
  const view = await renderView();
  if (!view) return;
  // On navigating back, restore the scroll position and focus the link that the user followed.
  const originLinks = [...view.querySelectorAll('a')].filter(
    (link) => link.hash === previousHash && previousHash && view.id !== 'case',
  );
  const section = getElement(location.hash.slice(1));
  if (section && !originLinks.length) return section.scrollIntoView();
  const focusTarget =
    originLinks.find((link) => link === lastClickedLink) ?? originLinks[0] ?? view.querySelector('h1');
  focusTarget.focus({ preventScroll: true });
  scrollTo(0, originLinks.length ? (scrollPositions[location.hash] ?? 0) : 0);
  if (originLinks.length) document.activeElement.scrollIntoView({ block: 'nearest' });
});

getElement('overview').addEventListener('click', (event) => (lastClickedLink = event.target.closest('a')));

filters.addEventListener('submit', (event) => event.preventDefault());
filters.addEventListener('input', () => {
  visibleCount = CASES_PER_PAGE;
  history.replaceState(null, '', buildHash([...new FormData(filters)].filter(([, value]) => value)));
  renderView();
});

getElement('more').addEventListener('click', async () => {
  const firstNewIndex = visibleCount;
  visibleCount += 5 * CASES_PER_PAGE;
  await renderView();
  getElement('list').children[firstNewIndex].focus();
});

getElement('detail').addEventListener('click', async ({ target }) => {
  if (!target.dataset.done) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  await navigator.clipboard?.writeText(target.previousElementSibling.textContent);
  if (navigator.clipboard) target.textContent = target.dataset.done;
});

addEventListener('keydown', async (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('[name]')) return;
  const links = getElement('case').hidden ? { Escape: 'to-overview' } : { Escape: 'back', j: 'next', k: 'previous' };
  getElement(links[event.key])?.click();
  if (event.key === '/' && getElement('to-cases')) {
    event.preventDefault();
    if (getElement('cases').hidden) history.pushState(null, '', buildHash(location.hash.slice(1)));
    await renderView();
    filters.elements.q.focus();
  }
});

history.scrollRestoration = 'manual';
renderView();
