// Requests to /api/v1, with the token that `kuntur web` put in the address.

export class Refusal extends Error {
  constructor(status, { cause, remedy }) {
    super(cause.charAt(0).toUpperCase() + cause.slice(1));
    Object.assign(this, { status, remedy });
  }
}

export const session = { identity: null };

export const hasToken = () => Boolean(localStorage.getItem("token"));

export function useToken(token) {
  localStorage.setItem("token", token);
  session.identity = null;
}

export function mayActFor(user) {
  const { rights, user: own } = session.identity;
  return rights.includes("ADMINISTRATOR") || (rights.includes("WRITE") && user === own);
}

export function get(route, query = {}) {
  return request(`${route}?${queryString(query)}`, {});
}

export function post(route, body) {
  return request(route, { method: "POST", body: JSON.stringify(body) });
}

export function queryString(query) {
  return new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
}

async function request(route, options) {
  const token = localStorage.getItem("token").replace(/[^\w-]/g, "");
  const headers = { Authorization: `Bearer ${token}` };
  let response, body;
  try {
    const signal = AbortSignal.timeout(60000);
    response = await fetch(`/api/v1/${route}`, { ...options, headers, signal });
    body = await response.json();
  } catch {
    throw new Refusal(0, {
      cause: "the server does not answer",
      remedy: "This page keeps trying. If a personal pool has stopped, run `kuntur web` again.",
    });
  }
  if (!response.ok) throw new Refusal(response.status, body);
  return body;
}
