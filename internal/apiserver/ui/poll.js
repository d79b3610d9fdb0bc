const shortestPauseMs = 2000;
const longestPauseMs = 15_000;

/**
 * Ends early when the signal aborts.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", wake);
  });
}

/**
 * Repeats work until the signal aborts. The slower the work, the longer the pause, which spares a busy server.
 * @param {() => Promise<void>} work
 * @param {AbortSignal} signal
 */
export async function poll(work, signal) {
  while (!signal.aborted) {
    const began = performance.now();
    await work();
    await sleep(Math.min(longestPauseMs, Math.max(shortestPauseMs, 3 * (performance.now() - began))), signal);
  }
}
