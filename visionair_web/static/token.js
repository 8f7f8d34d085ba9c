// The token of the printed link. Unlike a cookie, this storage is closed to the host's other ports.

const address = new URL(location);
if (address.searchParams.has("token")) {
  localStorage.setItem("token", address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

/** The headers that carry it. It is read each time, so that a new link also mends older tabs. */
export function authorisation() {
  const token = localStorage.getItem("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}
