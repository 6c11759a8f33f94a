export function hostsPage() {}
