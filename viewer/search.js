// Which names have a text, or fit a regular expression.

/** A pattern such as (a+)+b can take for ever, so it runs in a worker that is ended after this. */
const PATTERN_LIMIT_MS = 3000;

/**
 * @typedef {object} Search
 * @property {Uint8Array | null} found by name; null while there is no answer
 * @property {boolean} isBusy
 * @property {string} problem why there is none, for the user
 */

/** Ends the search that is under way. */
let stopSearch = () => {};

/** The worker's whole program. Its first message says that it has begun. */
function servePatterns() {
  /** @param {MessageEvent<[RegExp, string[]]>} event */
  self.onmessage = ({ data: [pattern, names] }) => {
    self.postMessage(null);
    self.postMessage(Uint8Array.from(names, (name) => Number(pattern.test(name))));
  };
}

/**
 * @param {RegExp} pattern
 * @param {string[]} names
 * @param {() => void} onAnswer
 * @returns {Search}
 */
function searchInWorker(pattern, names, onAnswer) {
  /** @type {Search} */
  const search = { found: null, isBusy: true, problem: "" };
  const url = URL.createObjectURL(new Blob([`(${servePatterns})()`], { type: "text/javascript" }));
  const worker = new Worker(url);
  let timer = 0;
  /** @type {(answer: Partial<Search>) => void} */
  const finish = (answer) => {
    stopSearch();
    Object.assign(search, answer, { isBusy: false });
    onAnswer();
  };
  const giveUp = () => finish({ problem: "This pattern takes too long" });
  stopSearch = () => {
    clearTimeout(timer);
    worker.onmessage = worker.onerror = null;
    worker.terminate();
    URL.revokeObjectURL(url);
  };
  worker.onmessage = ({ data: found }) => {
    if (found) finish({ found });
    else timer = setTimeout(giveUp, PATTERN_LIMIT_MS);
  };
  worker.onerror = () => finish({ problem: "The browser does not allow patterns here" });
  worker.postMessage([pattern, names]);
  return search;
}

/**
 * Letter case, and spaces around the text, do not count.
 * @param {string[]} names
 * @param {string} text
 * @param {boolean} isPattern
 * @param {() => void} onAnswer is called once a busy search is done
 * @returns {Search}
 */
export function searchNames(names, text, isPattern, onAnswer) {
  const wanted = text.trim();
  const search = { found: null, isBusy: false, problem: "" };
  stopSearch();
  if (!wanted) return search;
  if (!isPattern) {
    const lower = wanted.toLowerCase();
    const found = Uint8Array.from(names, (name) => Number(name.toLowerCase().includes(lower)));
    return { ...search, found };
  }
  try {
    return searchInWorker(new RegExp(wanted, "i"), names, onAnswer);
  } catch {
    return { ...search, problem: "This is no regular expression" };
  }
}
