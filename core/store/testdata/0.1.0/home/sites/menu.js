/* @meta {"domain": "localhost:46471", "readOnly": true, "args": {"q": "Words"}} */
async function(args) { return args.q }
