export function limitsPage() {}
