#!/usr/bin/env node
// Follows an address's redirects with cookies, as a browser does, and prints where it ends. With --elsewhere it is on
// another machine, and so cannot load a callback.
const cookies = new Map();
let address = process.argv[2];
while (!(process.argv.includes("--elsewhere") && new URL(address).pathname === "/callback")) {
  const response = await fetch(address, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
  for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
  if (!response.headers.has("location")) break;
  address = new URL(response.headers.get("location"), address).href;
}
console.log(address);
