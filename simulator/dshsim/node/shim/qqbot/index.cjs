// A stub of @tencent-connect/qqbot-nodejs that implements only a client: the fake service enforces all of QQ's rules.
const { reportUnsimulatedUse } = require('../sandbox.cjs');
const { Api, generateSequenceNumber } = require('./api.cjs');
const { maintainConnection } = require('./gateway.cjs');
const { Stream } = require('./stream.cjs');

const CHAT_KINDS_BY_EVENT = {
  C2C_MESSAGE_CREATE: 'c2c',
  GROUP_AT_MESSAGE_CREATE: 'group',
  GROUP_MESSAGE_CREATE: 'group',
};
const SDK_METHOD_PATTERN = /^(send|upload|recall|acknowledge)/;
const TYPING_SECONDS = 60;

const reportMissingFeature = (feature) =>
  reportUnsimulatedUse(`${feature} of @tencent-connect/qqbot-nodejs, which its stand-in does not have`);
const getTargetPath = ({ scope, targetId }) => `/v2/${scope === 'group' ? 'groups' : 'users'}/${targetId}`;

function parseMessage(rawEventType, raw) {
  const kind = CHAT_KINDS_BY_EVENT[rawEventType];
  const senderId = raw.author.user_openid ?? raw.author.member_openid;
  return {
    kind,
    rawEventType,
    messageId: raw.id,
    content: raw.content,
    senderId,
    senderIsBot: raw.author.bot,
    groupOpenid: raw.group_openid,
    attachments: raw.attachments,
    timestamp: raw.timestamp,
    raw,
    replyTarget: { scope: kind, targetId: raw.group_openid ?? senderId, msgId: raw.id },
  };
}

class QQBot {
  #api;
  #logger;
  #listeners = { ready: [], resumed: [], error: [], message: [] };
  #middleware = [];
  #abortController;

  constructor({ appId, appSecret, logger, transport = 'websocket' }) {
    if (transport !== 'websocket') reportMissingFeature(`the ${transport} transport`);
    this.#api = new Api(appId, appSecret);
    this.#logger = logger;
  }

  on(name, listener) {
    if (!Object.hasOwn(this.#listeners, name)) reportMissingFeature(`the event ${name}`);
    this.#listeners[name].push(listener);
    return this;
  }

  use(...middleware) {
    this.#middleware.push(...middleware);
    return this;
  }

  /** Connects to the gateway. The promise stays pending until `stop` is called or `signal` aborts. */
  async start(signal) {
    this.#abortController = new AbortController();
    const stopSignal = AbortSignal.any([this.#abortController.signal, signal].filter(Boolean));
    await this.#api.getAuthorization();
    const onError = (error) => this.#emit('error', error);
    await maintainConnection(
      this.#api,
      stopSignal,
      (name, data) => this.#handleEvent(name, data).catch(onError),
      onError,
    );
  }

  stop() {
    this.#abortController?.abort();
  }

  sendText(target, content) {
    return this.#postMessage(target, { msg_type: 0, content });
  }

  sendTyping(target, seconds = TYPING_SECONDS) {
    return this.#postMessage(target, { msg_type: 6, input_notify: { input_type: 1, input_second: seconds } });
  }

  openStream({ target }) {
    if (target.scope !== 'c2c' || !target.msgId) throw new Error('a stream needs a c2c target with a msgId');
    const postFrame = (frame) => this.#api.call('POST', `${getTargetPath(target)}/stream_messages`, frame);
    return new Stream(postFrame, target.msgId, this.#logger);
  }

  #postMessage(target, body) {
    return this.#api.call('POST', `${getTargetPath(target)}/messages`, {
      ...body,
      msg_id: target.msgId,
      msg_seq: generateSequenceNumber(),
    });
  }

  async #handleEvent(name, data) {
    if (name === 'READY' || name === 'RESUMED') return this.#emit(name.toLowerCase(), data);
    if (!CHAT_KINDS_BY_EVENT[name]) return;
    const ctx = { bot: this, message: parseMessage(name, data), state: {} };
    const runMiddleware = async (index) =>
      index < this.#middleware.length
        ? this.#middleware[index](ctx, () => runMiddleware(index + 1))
        : this.#emit('message', ctx, ctx.message);
    await runMiddleware(0);
  }

  async #emit(name, ...args) {
    for (const listener of this.#listeners[name]) {
      try {
        await listener(...args);
      } catch (error) {
        this.#logger?.error?.(`a listener for ${name} failed: ${error}`);
      }
    }
  }
}

// A call to one of the SDK's other methods is reported as not simulated, not as a fault of the plugin.
const getUnimplementedMethod = (object, name, receiver) =>
  typeof name === 'string' && SDK_METHOD_PATTERN.test(name)
    ? () => reportMissingFeature(`QQBot.${name}`)
    : Reflect.get(object, name, receiver);
Object.setPrototypeOf(QQBot.prototype, new Proxy({}, { get: getUnimplementedMethod }));

const typingIndicator =
  ({ keepAlive, predicate = () => true } = {}) =>
  async (ctx, next) => {
    if (ctx.message.kind !== 'c2c' || !predicate(ctx)) return next();
    const sendTyping = () => ctx.bot.sendTyping(ctx.message.replyTarget).catch(() => {});
    const timer = keepAlive ? setInterval(sendTyping, (TYPING_SECONDS - 10) * 1000) : undefined;
    sendTyping();
    await next().finally(() => clearInterval(timer));
  };

module.exports = { QQBot, typingIndicator };
