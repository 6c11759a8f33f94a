// Who is looking, and the key that shows it. The key is kept where no other port can see it.

export const isOperator = document.documentElement.dataset.role === "operator";

let inMemory = null; // for when storage is blocked

// The operator's key decides, so it goes with the last tab that has it.
const storage = () => (isOperator ? sessionStorage : localStorage);

export function key() {
  try {
    return storage().getItem("key") ?? inMemory;
  } catch {
    return inMemory;
  }
}

export function keep(given) {
  inMemory = given;
  try {
    storage().setItem("key", given);
  } catch {
    // It lasts as long as the page.
  }
}
