"""What the tests share: documents to build with, and a scratch machine to run them on."""
