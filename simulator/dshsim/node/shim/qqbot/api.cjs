// A client of QQ's HTTP API. The access token is renewed when it is about to expire or is rejected.
const REQUEST_TIMEOUT_MS = 30_000;
const EXPIRED_TOKEN_CODE = 11244;

async function sendRequest(method, url, body, headers) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new Error(`${method} ${url} timed out`)), REQUEST_TIMEOUT_MS);
  try {
    headers = { 'content-type': 'application/json', ...headers };
    const response = await fetch(url, { method, headers, body: JSON.stringify(body), signal: controller.signal });
    const responseBody = await response.json();
    if (response.ok && !responseBody.code) return responseBody;
    const error = new Error(`${method} ${url}: ${responseBody.code} ${responseBody.message}`);
    throw Object.assign(error, { code: responseBody.code, httpStatus: response.status });
  } finally {
    clearTimeout(timer);
  }
}

class Api {
  #credentials;
  #token;
  #renewAt = 0;

  constructor(appId, clientSecret) {
    this.#credentials = { appId, clientSecret };
  }

  async getAuthorization() {
    if (Date.now() >= this.#renewAt) {
      const responseBody = await sendRequest('POST', 'https://bots.qq.com/app/getAppAccessToken', this.#credentials);
      [this.#token, this.#renewAt] = [responseBody.access_token, Date.now() + (responseBody.expires_in - 30) * 1000];
    }
    return `QQBot ${this.#token}`;
  }

  async call(method, path, body) {
    const sendAuthorizedRequest = async () =>
      sendRequest(method, `https://api.sgroup.qq.com${path}`, body, { authorization: await this.getAuthorization() });
    try {
      return await sendAuthorizedRequest();
    } catch (error) {
      if (error.code !== EXPIRED_TOKEN_CODE) throw error;
      this.#renewAt = 0;
      return sendAuthorizedRequest();
    }
  }
}

module.exports = { Api, generateSequenceNumber: () => Math.floor(Math.random() * 65536) };
