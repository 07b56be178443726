import subprocess


def self_signed(folder, names="IP:127.0.0.1"):
    """One file with a self-signed certificate for loopback, and its key."""
    path = folder / "loopback.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -addext"
    made = subprocess.run(["openssl", *request.split(), f"subjectAltName={names}"], capture_output=True)
    path.write_bytes(made.stdout)
    return path
