// Reads something again and again. Polling costs a busy gate no more than a quiet one, and each reply is a whole truth.

const HIDDEN_MS = 5000;

export class Poll {
  /** The last reply, when it was asked for, and the error of the last try if that failed. */
  data = null;
  askedAt = null;
  openedAt = Date.now();
  error = null;
  #stopped = false;
  #isWanted = false;
  #wake = () => {};

  /** `changed` is called after each try. In a hidden tab there are none, or with `inBackground` a few. */
  constructor(load, changed, { every, inBackground = false }) {
    this.#run(load, changed, every, inBackground);
  }

  /** Reads again at once, or as soon as the read in flight has ended. */
  hurry() {
    this.#isWanted = true;
    this.#wake();
  }

  stop() {
    this.#stopped = true;
  }

  async #run(load, changed, every, inBackground) {
    while (!this.#stopped) {
      this.#isWanted = false;
      if (!document.hidden || inBackground) {
        const askedAt = Date.now();
        const outcome = await load().then(
          (data) => ({ data, askedAt, error: null }),
          (error) => ({ error }),
        );
        if (this.#stopped) return;
        Object.assign(this, outcome);
        queueMicrotask(changed);
      }
      if (!this.#isWanted) {
        await new Promise((wake) => setTimeout((this.#wake = wake), document.hidden ? HIDDEN_MS : every));
      }
    }
  }
}
