export function schedulesPage() {}
