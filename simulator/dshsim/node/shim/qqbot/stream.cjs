// A streamed message. Each frame holds the whole text, and frames are at least 500 ms apart.
const { generateSequenceNumber } = require('./api.cjs');

const MIN_FRAME_INTERVAL_MS = 500;
const [IN_PROGRESS, DONE] = [1, 10];
const RETRY_DELAY_SECONDS = [1, 2, 4];

exports.Stream = class {
  #post;
  #fields;
  #logger;
  #index = 0;
  #latestText = '';
  #sentText = '';
  #sentAtMs = 0;
  #timer;
  #pendingSend;
  #hasEnded = false;

  constructor(post, msgId, logger) {
    this.#post = post;
    this.#logger = logger;
    const replyFields = { msg_id: msgId, event_id: msgId, msg_seq: generateSequenceNumber() };
    this.#fields = { input_mode: 'replace', content_type: 'markdown', ...replyFields };
  }

  /** Sets the message to `text`. Rejects only if the frame is sent immediately and fails. */
  async update(text) {
    if (this.#hasEnded) return;
    this.#latestText = text;
    if (this.#pendingSend) return;
    const delayMs = this.#sentAtMs + MIN_FRAME_INTERVAL_MS - Date.now();
    if (delayMs <= 0) return this.#flush();
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#flush().catch((error) => this.#logger?.error?.(`a stream's frame failed: ${error.message}`));
    }, delayMs);
  }

  async complete() {
    if (this.#hasEnded) return;
    this.cancel();
    await this.#pendingSend?.catch(() => {});
    return this.#sendFrame(DONE);
  }

  cancel() {
    this.#hasEnded = true;
    clearTimeout(this.#timer);
  }

  async #flush() {
    while (!this.#hasEnded && !this.#pendingSend && this.#latestText !== this.#sentText) {
      this.#pendingSend = this.#sendFrame(IN_PROGRESS).finally(() => (this.#pendingSend = undefined));
      await this.#pendingSend;
    }
  }

  async #sendFrame(state, text = this.#latestText, retryCount = 0) {
    try {
      const response = await this.#post({
        ...this.#fields,
        content_raw: text,
        input_state: state,
        index: this.#index++,
      });
      [this.#fields.stream_msg_id, this.#sentText, this.#sentAtMs] = [response.id, text, Date.now()];
      return response;
    } catch (error) {
      if (error.httpStatus !== 429 || retryCount === RETRY_DELAY_SECONDS.length) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_SECONDS[retryCount] * 1000));
      return this.#sendFrame(state, text, retryCount + 1);
    }
  }
};
