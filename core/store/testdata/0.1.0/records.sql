PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE runs (
  run TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  feature TEXT NOT NULL,
  asked TEXT NOT NULL,
  asked_by TEXT NOT NULL,
  -- The folder of its policy.
  project TEXT,
  routine TEXT,
  state TEXT NOT NULL,
  summary TEXT NOT NULL DEFAULT '',
  -- Of model calls that hb made.
  cost_usd REAL NOT NULL DEFAULT 0,
  -- A JSON object.
  versions TEXT NOT NULL DEFAULT '{}',
  -- A JSON object: `sites`, `apps`, and in `unasked` the sites that may be changed with no question.
  plan TEXT NOT NULL DEFAULT '{}',
  started TEXT NOT NULL,
  ended TEXT
) STRICT;
INSERT INTO runs VALUES('20261231-150525-54b645','default','browse','open http://localhost:46471/','root (uid 0), through the command line','/tmp/hb-released/project',NULL,'done','6 steps, starting at localhost:46471. Approved writes sent: 1.',0.0,'{"browser":"HeadlessChrome/156.0.8078.159","hb":"0.1.0","policy":"f38584f50fd4ad70e23999ce61dcad79afbafea9e53cfc22b30c60562740656d","sandbox":"bubblewrap"}','{"apps":["Chromium"],"had_query":false,"said":null,"sites":["localhost:46471"],"unasked":[]}','2026-12-31T15:05:25.228Z','2026-12-31T15:05:29.088Z');
INSERT INTO runs VALUES('20261231-150531-2d2471','login','browse','open http://localhost:46471/','root (uid 0), through the command line','/tmp/hb-released/project',NULL,'stopped','2 steps, starting at localhost:46471. It was stopped.',0.0,'{"browser":"HeadlessChrome/156.0.8078.159","hb":"0.1.0","policy":"f38584f50fd4ad70e23999ce61dcad79afbafea9e53cfc22b30c60562740656d","sandbox":"bubblewrap"}','{"apps":["Chromium"],"had_query":false,"said":null,"sites":["localhost:46471"],"unasked":[]}','2026-12-31T15:05:31.316Z','2026-12-31T15:05:32.381Z');
INSERT INTO runs VALUES('20261231-150532-196998','default','site','site run menu','root (uid 0), through the command line','/tmp/hb-released/project',NULL,'done','The adapter menu, at localhost:46471.',0.0,'{"adapter":"590b3ee8f6c1d842c09587e8605f4cc42f0a7a31ac5e929201470da3c973b9c4","browser":"HeadlessChrome/156.0.8078.159","hb":"0.1.0","policy":"f38584f50fd4ad70e23999ce61dcad79afbafea9e53cfc22b30c60562740656d","sandbox":"bubblewrap"}','{"apps":["Chromium"],"had_query":false,"said":null,"sites":["localhost:46471"],"unasked":[]}','2026-12-31T15:05:32.397Z','2026-12-31T15:05:35.633Z');
INSERT INTO runs VALUES('20261231-150537-b7688b','test','test','test run /tmp/hb-released/project/app','root (uid 0), through the command line','/tmp/hb-released/project',NULL,'failed',replace('1 passed, 1 failed, 0 flaky, 1 skipped.\nPlaywright 1.60.0 is made for Chromium 148.0.7778.96, and the sandbox has 156.0.8078.159. If a test fails only here, set browser_image to the image of that Playwright. \na.spec.ts › looks: Error: A snapshot doesn''t exist at /tmp/project/hb-baselines/a.spec.ts/home.png, writing actual.\nA picture is new or has changed. The person can accept it on the page of `hb ui`.','\n',char(10)),0.0,'{"browser":"156.0.8078.159","hb":"0.1.0","playwright":"1.60.0","policy":"f38584f50fd4ad70e23999ce61dcad79afbafea9e53cfc22b30c60562740656d","sandbox":"bubblewrap"}','{"apps":["Chromium"],"had_query":false,"said":null,"sites":[],"unasked":[]}','2026-12-31T15:05:37.975Z','2026-12-31T15:05:43.861Z');
CREATE TABLE steps (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  step INTEGER NOT NULL,
  action TEXT NOT NULL,
  target TEXT,
  -- A JSON object.
  arguments TEXT NOT NULL,
  -- Null until it has ended.
  status TEXT,
  error TEXT,
  before TEXT,
  after TEXT,
  started TEXT NOT NULL, reason TEXT, replay TEXT,
  PRIMARY KEY (run, step)
) STRICT;
INSERT INTO steps VALUES('20261231-150525-54b645',1,'open','http://localhost:46471/','{"new_tab":false}','ok',NULL,NULL,'pictures/c26d3296bbbe.jpg','2026-12-31T15:05:25.229Z',NULL,'{"repeat":{"query":null,"route":"","step":{"action":{"account":null,"do":"open","is_cut":false,"new_tab":false,"url":"http://localhost:46471/"}}}}');
INSERT INTO steps VALUES('20261231-150525-54b645',2,'snapshot',NULL,'{"changes":false,"interactive":false}','ok',NULL,NULL,'pictures/c26d3296bbbe.jpg','2026-12-31T15:05:25.914Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150525-54b645',3,'fill','textbox "Who"','{"ref":"e2","text":"Ada"}','ok',NULL,NULL,'pictures/07965c20600d.jpg','2026-12-31T15:05:25.972Z',NULL,'{"repeat":{"query":null,"route":"","step":{"action":{"do":"fill","text":"Ada"},"target":[{"name":"Who","role":"textbox"}]}}}');
INSERT INTO steps VALUES('20261231-150525-54b645',4,'snapshot',NULL,'{"changes":false,"interactive":false}','ok',NULL,'pictures/c26d3296bbbe.jpg','pictures/bf908b1c16e5.jpg','2026-12-31T15:05:26.130Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150525-54b645',5,'click','button "Order"','{"double":false,"ref":"e3","right":false}','ok',NULL,'pictures/c26d3296bbbe.jpg','pictures/09f5252ddf5a.jpg','2026-12-31T15:05:26.166Z',NULL,'{"repeat":{"query":null,"route":"","step":{"action":{"at":null,"do":"mouse","motion":{"button":"left","count":1,"kind":"click","modifiers":[]}},"target":[{"name":"Order","role":"button"}]}}}');
INSERT INTO steps VALUES('20261231-150525-54b645',6,'wait',NULL,'{}','ok',NULL,'pictures/09f5252ddf5a.jpg','pictures/09f5252ddf5a.jpg','2026-12-31T15:05:28.907Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150531-2d2471',1,'open','http://localhost:46471/','{"new_tab":false}','ok',NULL,NULL,NULL,'2026-12-31T15:05:31.317Z',NULL,'{"repeat":{"query":null,"route":"","step":{"action":{"account":null,"do":"open","is_cut":false,"new_tab":false,"url":"http://localhost:46471/"}}}}');
INSERT INTO steps VALUES('20261231-150531-2d2471',2,'click',NULL,'{"double":false,"ref":"e999","right":false}','error','stale-ref',NULL,NULL,'2026-12-31T15:05:32.090Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150532-196998',1,'adapter','menu','{"q":"green"}','ok',NULL,NULL,NULL,'2026-12-31T15:05:32.397Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150537-b7688b',1,'passed','a.spec.ts › adds','{}','ok',NULL,NULL,NULL,'2026-12-31T15:05:42.023Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150537-b7688b',2,'skipped','a.spec.ts › rests','{}','ok',NULL,NULL,NULL,'2026-12-31T15:05:42.039Z',NULL,NULL);
INSERT INTO steps VALUES('20261231-150537-b7688b',3,'failed','a.spec.ts › looks','{}','error',NULL,NULL,NULL,'2026-12-31T15:05:43.735Z',NULL,NULL);
CREATE TABLE holds (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  id TEXT NOT NULL,
  step INTEGER NOT NULL,
  kind TEXT NOT NULL,
  method TEXT NOT NULL,
  url TEXT NOT NULL,
  sha256 TEXT NOT NULL,
  screenshot TEXT,
  outcome TEXT,
  PRIMARY KEY (run, id)
) STRICT;
INSERT INTO holds VALUES('20261231-150525-54b645','38a6b52b59d756c0d155a099a5f6761c',5,'write','POST','http://localhost:46471/order','3b41eb05812df52308df26d1fc429692714ce3488d1ff6af3311c7142c37e539','pictures/bf908b1c16e5.jpg','sent');
INSERT INTO holds VALUES('20261231-150532-196998','20e81887010a401a',1,'adapter','','http://localhost:46471/','590b3ee8f6c1d842c09587e8605f4cc42f0a7a31ac5e929201470da3c973b9c4',NULL,'allowed');
CREATE TABLE handovers (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  id TEXT NOT NULL,
  reason TEXT NOT NULL,
  asked TEXT NOT NULL,
  -- Null unless the person took over.
  started TEXT,
  ended TEXT,
  outcome TEXT,
  PRIMARY KEY (run, id)
) STRICT;
INSERT INTO handovers VALUES('20261231-150531-2d2471','bd568bf6a8f90abb','login','2026-12-31T15:05:32.109Z','2026-12-31T15:05:32.124Z','2026-12-31T15:05:32.260Z','given-back');
CREATE TABLE files (
  run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
  -- Below the run's folder.
  path TEXT NOT NULL,
  size INTEGER NOT NULL,
  sha256 TEXT NOT NULL,
  -- Null while the run lasts, and for as long as it is one that stays.
  expires TEXT,
  -- For a picture, whether its page may have asked for a login or a payment.
  login INTEGER,
  PRIMARY KEY (run, path)
) STRICT;
INSERT INTO files VALUES('20261231-150525-54b645','pictures/c26d3296bbbe.jpg',7801,'c26d3296bbbee82dd80e6bbf2fabaf26d47d5436c3d57323e9cbea49cd443cf4','2027-01-30T15:05:29.088Z',0);
INSERT INTO files VALUES('20261231-150525-54b645','pictures/07965c20600d.jpg',8009,'07965c20600d1603fdeebe39ca99711ffe73b1606d12f8d4b28a02960b9cc4d7','2027-01-30T15:05:29.088Z',0);
INSERT INTO files VALUES('20261231-150525-54b645','pictures/bf908b1c16e5.jpg',8019,'bf908b1c16e5fff2bdcc5a23548a9ad3c76cc11a71de909fe578288cb41d84c2','2027-01-30T15:05:29.088Z',0);
INSERT INTO files VALUES('20261231-150525-54b645','pictures/09f5252ddf5a.jpg',8016,'09f5252ddf5a452d7c42b5e47aeda93050355ca55c2b5475d77969d660fb9bbc','2027-01-30T15:05:29.088Z',0);
INSERT INTO files VALUES('20261231-150525-54b645','results/page.txt',32,'b4ed1f8c91cee4e19ad0c5c9cd120f593884ca34f8752d78cefd6ffeb348c595','2027-01-30T15:05:29.088Z',NULL);
INSERT INTO files VALUES('20261231-150525-54b645','audit.jsonl',1319,'e5266f0c6d355155b1e79be5c6891f58a31de6b89d983c23f647c450700b272a','2027-01-30T15:05:29.088Z',NULL);
INSERT INTO files VALUES('20261231-150525-54b645','sandbox.log',0,'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','2027-01-30T15:05:29.088Z',NULL);
INSERT INTO files VALUES('20261231-150525-54b645','trace.zip',80339,'f0db72835cbf4bba4549147cdc21468cf91a0e3a5bfbcf803715d78e1e88a125','2027-01-30T15:05:29.088Z',NULL);
INSERT INTO files VALUES('20261231-150531-2d2471','audit.jsonl',387,'db24da52290816158c22422d4ef42b50646cde39a4fbd9c2fda60626e73f0fc3','2027-01-30T15:05:32.381Z',NULL);
INSERT INTO files VALUES('20261231-150531-2d2471','sandbox.log',0,'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','2027-01-30T15:05:32.381Z',NULL);
INSERT INTO files VALUES('20261231-150531-2d2471','trace.zip',1630,'b2fb2b28834f2581ecc3b6c06b546709f96902a55856a382ad4dcb595f48d6f0','2027-01-30T15:05:32.381Z',NULL);
INSERT INTO files VALUES('20261231-150532-196998','results/data.json',8,'d59b8c4383c6e075f9b6d9a621bd28fb682af3efc423e4062e1cd218ac18bb5d','2027-01-30T15:05:35.633Z',NULL);
INSERT INTO files VALUES('20261231-150532-196998','audit.jsonl',386,'032a13613a5594bed713de7c398640fa22bb170b94e14583622080b0a1dac512','2027-01-30T15:05:35.633Z',NULL);
INSERT INTO files VALUES('20261231-150532-196998','sandbox.log',0,'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','2027-01-30T15:05:35.633Z',NULL);
INSERT INTO files VALUES('20261231-150532-196998','results/reply.json',149,'bc1243bb10aa1a9318328f3f37696d178bf16ea2a26cfe176088c172898c2775','2027-01-30T15:05:35.633Z',NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','tests/3-1/home-actual.png',143,'3ef3b415028cdeb8e6516b8702fa1d8589e0a0d6e58bf7f7565ae2c67df1dad9',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','tests/3-1/video.webm',1457,'3050fb72e469de926466ebafa4b8866e6a1a6c07552648b45c424b1c90aef8e7',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','tests/3-1/error-context.md',761,'0f6e471477fe5ac34465accab740833f513afb5795739053f0460da6b87e02e5',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','tests/3-1/trace.zip',6968,'f54177f5e0503ba78fc9a520f52fa16dc8b379e44c93d71556ec5bccf72f0623',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','results/tests.json',948,'0ed08573005fabb57b404a906e732274cc9873dc18b9dbff4f18f39fb602e889',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','results/counts.json',45,'bf37dc4146226ef97fc8a6a62c40908e08d25aa5a066cfa315f45c5372af5d5e',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','audit.jsonl',0,'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855',NULL,NULL);
INSERT INTO files VALUES('20261231-150537-b7688b','sandbox.log',3047,'c214a4621667cd9b61006879dc669ae424529829a4086f08cd64c3d03bd16a2a',NULL,NULL);
CREATE TABLE consents (
  feature TEXT NOT NULL,
  version INTEGER NOT NULL,
  agreed INTEGER NOT NULL,
  person TEXT NOT NULL,
  machine TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;
INSERT INTO consents VALUES('browse',1,1,'root (uid 0)','example','2026-12-31T15:05:22.990Z');
INSERT INTO consents VALUES('test',1,1,'root (uid 0)','example','2026-12-31T15:05:25.181Z');
CREATE TABLE policies (
  path BLOB PRIMARY KEY,
  content BLOB NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;
INSERT INTO policies VALUES(X'2f746d702f68622d72656c65617365642f70726f6a6563742f68622d706f6c6963792e746f6d6c',X'726561645f6f6e6c79203d205b276c6f63616c686f73743a3436343731275d0a','root (uid 0)','2026-12-31T15:05:20.762Z');
CREATE TABLE adapters (
  name TEXT PRIMARY KEY,
  sha256 TEXT NOT NULL,
  content TEXT NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL
) STRICT;
INSERT INTO adapters VALUES('menu','590b3ee8f6c1d842c09587e8605f4cc42f0a7a31ac5e929201470da3c973b9c4',replace('/* @meta {"domain": "localhost:46471", "readOnly": true, "args": {"q": "Words"}} */\nasync function(args) { return args.q }\n','\n',char(10)),'root (uid 0)','2026-12-31T15:05:34.575Z');
CREATE TABLE grants (
  adapter TEXT NOT NULL REFERENCES adapters ON DELETE CASCADE,
  -- `host`, `account`, or a method.
  kind TEXT NOT NULL,
  target TEXT NOT NULL,
  person TEXT NOT NULL,
  time TEXT NOT NULL,
  PRIMARY KEY (adapter, kind, target)
) STRICT;
INSERT INTO grants VALUES('menu','POST','localhost:46471/search','root (uid 0)','2026-12-31T15:05:37.814Z');
CREATE TABLE untold (
  run TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
  -- A hash of the command, by which its repetition is known.
  call TEXT NOT NULL
) STRICT;
CREATE TABLE schedules (
  routine TEXT PRIMARY KEY,
  -- A JSON object: what the person has approved.
  terms TEXT NOT NULL,
  person TEXT NOT NULL,
  approved TEXT NOT NULL,
  -- It moves on before the run starts, so no time fires twice.
  due TEXT NOT NULL,
  -- Why it does not fire.
  paused TEXT,
  last_run TEXT,
  -- The latest time that passed with no run, and why.
  skipped TEXT
) STRICT;
INSERT INTO schedules VALUES('tea','{"inputs":{},"project":"/tmp/hb-released/project","routine":"tea","sha256":"fce90f27415787e828097078473e33a713a1c4b194ee397ff3f56413d2f06a86","timing":{"days":[0,1,2,3,4,5,6],"kind":"at","time":"03:00:00","zone":"Asia/Tokyo"},"version":1}','root (uid 0)','2026-12-31T15:05:31.303Z','2026-12-31T18:00:00.000Z',NULL,NULL,NULL);
CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_by_task ON runs (asked, started);
COMMIT;
PRAGMA user_version = 3;
