"""A broker with passwords, certificates and access control, as a company runs it."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import trustme
from cryptography.hazmat.primitives import serialization as pem
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from tests.support.broker import Broker
from tests.support.waiting import wait_until

PASSWORD = "correct-horse-battery"
MODULES = "org.apache.kafka.common.security"


class TokenServer(ThreadingHTTPServer):
    """Gives `ann` unsigned tokens, which a broker takes where it is given no keys. `forms` has what was asked."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _TokenHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.password = PASSWORD
        self.lifetime_s = 3_600
        self.forms = []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if base64.b64decode(self.headers["Authorization"].split()[1]) != f"ann:{self.server.password}".encode():
            return self.send_error(401)
        self.server.forms.append(form)
        claims = {"sub": "ann", "iat": int(time.time()) - 1, "exp": time.time() + self.server.lifetime_s}
        parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).strip(b"=") for part in ({"alg": "none"}, claims)]
        grant = {"access_token": b".".join([*parts, b""]).decode(), "expires_in": self.server.lifetime_s}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(grant).encode())

    def log_message(self, *_):
        pass


class SecuredBroker(Broker):
    """`ann` signs in on the listeners SASL and SASLTLS, and by certificate on MUTUAL. She has no rights."""

    def __init__(self, folder):
        authority = trustme.CA()
        self.ca_file, self.cert_file, keystore = (str(folder / f"{name}.pem") for name in ("ca", "ann", "broker"))
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("ann", common_name="ann").private_key_and_cert_chain_pem.write_to_path(self.cert_file)
        own = authority.issue_cert("127.0.0.1")
        key = pem.load_pem_private_key(own.private_key_pem.bytes(), None)
        with open(keystore, "wb") as file:  # Kafka reads only PKCS #8
            file.write(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
            file.write(own.cert_chain_pems[0].bytes())
        plain = f'{MODULES}.plain.PlainLoginModule required user_ann="{PASSWORD}";'
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        bearer = f"{MODULES}.oauthbearer.OAuthBearerLoginModule required;"
        super().__init__(
            folder,
            listeners={"SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL", "MUTUAL": "SSL"},
            format_with=[f"--add-scram=SCRAM-SHA-{bits}=[name=ann,password={PASSWORD}]" for bits in (256, 512)],
            settings={
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": keystore,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self.ca_file,
                "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/",
                "listener.name.mutual.ssl.client.auth": "required",
                "listener.name.sasl.sasl.enabled.mechanisms": "SCRAM-SHA-256",
                "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
                "listener.name.sasltls.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
                "listener.name.sasltls.oauthbearer.sasl.jaas.config": bearer,
                "listener.name.sasltls.plain.sasl.jaas.config": plain,
                "listener.name.sasltls.scram-sha-512.sasl.jaas.config": scram,
            },
        )

    def grant(self, topics, group=None):
        """Give ann rights on `topics`, a dict of names to operations, and READ on `group`."""
        wanted = [(ResourceType.TOPIC, name, right) for name, rights in topics.items() for right in rights]
        wanted += [(ResourceType.GROUP, group, "READ")] if group else []
        acls = [
            ACL("User:ann", "*", ACLOperation[right], ACLPermissionType.ALLOW, ResourcePattern(kind, name))
            for kind, name, right in wanted
        ]
        with self.admin() as admin:
            admin.create_acls(acls)
            wait_until(lambda: admin.describe_acls(acls[-1])[0])
