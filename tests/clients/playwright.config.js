// For the tests that hb writes. They reach the shop directly, on loopback.

module.exports = {
  timeout: 40000,
  expect: { timeout: 2000 },
  use: {
    ignoreHTTPSErrors: true,
    launchOptions: {
      executablePath: "/usr/lib/chromium/chromium-headless-shell",
      args: ["--host-resolver-rules=MAP shop.test 127.0.0.1, MAP * ~NOTFOUND", "--no-proxy-server"],
    },
  },
};
