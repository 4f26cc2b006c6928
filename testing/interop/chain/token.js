// Prints the ABI and the code of a token on OpenZeppelin's EIP-3009.

import { readFileSync } from "node:fs";

import solc from "solc";

const content = `
  pragma solidity ^0.8.26;
  import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
  import {ERC3009} from "@openzeppelin/contracts/token/ERC20/extensions/draft-ERC3009.sol";
  import {EIP712} from "@openzeppelin/contracts/utils/cryptography/EIP712.sol";
  contract Token is ERC3009 {
    constructor(address holder) ERC20("Test", "TEST") EIP712("Test", "1") { _mint(holder, 1000000); }
  }`;
const input = {
  language: "Solidity",
  sources: { "Token.sol": { content } },
  settings: { evmVersion: "cancun", outputSelection: { "Token.sol": { Token: ["abi", "evm.bytecode.object"] } } },
};
const read = (path) => ({ contents: readFileSync(`node_modules/${path}`, "utf8") });
const { contracts, errors } = JSON.parse(solc.compile(JSON.stringify(input), { import: read }));
if (!contracts) throw new Error(errors.map((error) => error.formattedMessage).join("\n"));
const { abi, evm } = contracts["Token.sol"].Token;
console.log(JSON.stringify({ abi, bytecode: `0x${evm.bytecode.object}` }));
