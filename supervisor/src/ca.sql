-- An NSS database with one trusted CA, without that CA's own values. Each row is a PKCS #11 object,
-- and each column is `a` and an attribute's number in hex.
PRAGMA page_size = 512;

CREATE TABLE nssPublic (
  id PRIMARY KEY,
  a0,        -- class
  a1,        -- is on the token
  a2,        -- is private
  a3,        -- label
  a11,       -- the certificate
  a80,       -- its type
  a81,       -- its issuer
  a82,       -- its serial number
  a101,      -- its subject
  a102,      -- its key's id
  ace536358, -- trust for servers
  ace536359, -- for clients
  ace53635a, -- for code
  ace53635b, -- for mail
  ace536360, -- step-up
  ace5363b4, -- the certificate's SHA-1
  ace5363b5  -- its MD5
);

-- An X.509 certificate.
INSERT INTO nssPublic (id, a0, a1, a2, a3, a80)
VALUES (1, x'00000001', x'01', x'00', CAST('hb' AS BLOB), x'00000000');

-- It is trusted to certify servers, and for nothing else.
INSERT INTO nssPublic (id, a0, a1, a2, ace536358, ace536359, ace53635a, ace53635b, ace536360)
VALUES (2, x'ce534353', x'01', x'00', x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00');
