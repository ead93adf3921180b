/** @type {Set<string>} */
const warned = new Set();

/**
 * A pool may run thousands of jobs, so each sort of trouble is told only once.
 * @param {string} sort
 * @param {string} message
 */
export function warnOnce(sort, message) {
  if (!warned.has(sort)) process.emitWarning(message, "RenderprofWarning");
  warned.add(sort);
}
