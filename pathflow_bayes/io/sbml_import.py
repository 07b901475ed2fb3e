"""The species and reactions of an SBML model, with each modifier's effect read from its law."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from pathflow_bayes.describe.pathway import Pathway
from pathflow_bayes.io import files, reactions
from pathflow_bayes.io.reactions import Reaction, Species

# Systems Biology Ontology terms for the kinds of inhibitor.
_INHIBITORS = {20, 206, 207, 536, 537, 597}
_DEEPEST_RULE = 20


def library() -> Any:
    """libSBML, which is an extra."""
    return files.optional("libsbml", "SBML", "python-libsbml")


def parse(text: str, where: str) -> Pathway:
    """The pathway of an SBML model's conserved pools. `text` has no XML declaration."""
    libsbml = library()
    document = libsbml.readSBMLFromString(f'<?xml version="1.0" encoding="UTF-8"?>{text}')
    model = document.getModel()
    errors = [document.getError(index) for index in range(document.getNumErrors())]
    broken = [error for error in errors if error.isXML() or (model is None and error.isError())]
    if model is None or broken:
        cause = f", line {broken[0].getLine()}: {broken[0].getShortMessage()}" if broken else ""
        raise ValueError(f"{where} is truncated, or is not an SBML model{cause}.")
    if not model.getNumReactions():
        raise ValueError(f"{where} has no reactions. Models of rules or logic alone are not read.")
    reactions.check_count(model.getNumReactions(), where)
    libsbml.SBMLTransforms.expandInitialAssignments(model)
    species = {item.getId(): _species(item, model) for item in model.getListOfSpecies()}
    levels = [item.amount / item.volume for item in species.values() if item.amount]
    laws = _Laws(libsbml, model, species, max(levels, default=1))
    return reactions.to_pathway(
        species, list(map(laws.reaction, model.getListOfReactions())), where
    )


def _species(item: Any, model: Any) -> Species:
    compartment = model.getCompartment(item.getCompartment())
    volume = (compartment.getSize() if compartment and compartment.isSetSize() else 1) or 1
    amount = item.getInitialAmount() if item.isSetInitialAmount() else None
    if item.isSetInitialConcentration():
        amount = item.getInitialConcentration() * volume
    return Species(
        " ".join(item.getName().split()) or item.getId(),
        amount,
        volume=1 if item.getHasOnlySubstanceUnits() else volume,
        fixed=item.getBoundaryCondition() or item.getConstant(),
    )


def _stoichiometry(references: Any) -> Counter[str]:
    side: Counter[str] = Counter()
    for reference in references:
        number = reference.getStoichiometry()
        side[reference.getSpecies()] += max(1, round(number)) if math.isfinite(number) else 1
    return side


def _names(formula: Any) -> Iterator[str]:
    if formula.isName():
        yield formula.getName()
    for index in range(formula.getNumChildren()):
        yield from _names(formula.getChild(index))


class _Laws:
    """Evaluates kinetic laws with every species at one `level`, to see what each one does."""

    def __init__(self, libsbml: Any, model: Any, species: Mapping[str, Species], level: float):
        self.libsbml, self.model, self.species, self.level = libsbml, model, species, level

    def _number(self, value: float) -> Any:
        node = self.libsbml.ASTNode()
        node.setValue(float(value))
        return node

    def _formula(self, law: Any) -> Any:
        """A law in terms of species alone: its functions, rules and constants are filled in."""
        formula = self.libsbml.ASTNode(self.libsbml.AST_TIMES)
        formula.addChild(law.getMath().deepCopy())
        self.libsbml.SBMLTransforms.replaceFD(formula, self.model.getListOfFunctionDefinitions())
        for parameter in [*law.getListOfParameters(), *law.getListOfLocalParameters()]:
            formula.replaceArgument(parameter.getId(), self._number(parameter.getValue()))
        for _ in range(_DEEPEST_RULE):
            rules = [self.model.getAssignmentRuleByVariable(n) for n in set(_names(formula))]
            for rule in (rules := [rule for rule in rules if rule and rule.isSetMath()]):
                formula.replaceArgument(rule.getVariable(), rule.getMath())
            if not rules:
                break
        self.libsbml.SBMLTransforms.replaceFD(formula, self.model.getListOfFunctionDefinitions())
        for name in set(_names(formula)) - self.species.keys():
            # A stimulus is often a parameter that is zero until an event sets it.
            parameter = self.model.getParameter(name)
            value = parameter.getValue() if parameter and parameter.isSetValue() else 1
            formula.replaceArgument(name, self._number(value or 1))
        return formula

    def _rate(self, formula: Any, levels: Mapping[str, float]) -> float:
        filled = formula.deepCopy()
        for name in set(_names(formula)):
            filled.replaceArgument(name, self._number(levels.get(name, self.level)))
        return float(self.libsbml.SBMLTransforms.evaluateASTNode(filled))

    def reaction(self, item: Any) -> Reaction:
        """One reaction. Its law, where it has one, overrides what its attributes claim."""
        reactants = _stoichiometry(item.getListOfReactants())
        products = _stoichiometry(item.getListOfProducts())
        declared = {
            modifier.getSpecies(): -1 if modifier.getSBOTerm() in _INHIBITORS else 1
            for modifier in item.getListOfModifiers()
        }
        law = item.getKineticLaw()
        if law is None or not law.isSetMath():
            return Reaction(reactants, products, item.getReversible(), (), declared)
        formula = self._formula(law)
        used = dict.fromkeys(_names(formula))
        # Without products, a reversible law gives its forward rate.
        forward = dict.fromkeys(products.keys() - reactants.keys(), 1e-12 * self.level)
        usual = self._rate(formula, forward)
        catalysts, modifiers = [], {}
        for name in (name for name in used if name not in reactants and name not in products):
            scarce = self._rate(formula, forward | {name: 1e-3 * self.level})
            if not math.isfinite(usual - scarce):
                modifiers[name] = declared.get(name, 1)
            elif usual > 0 and self._rate(formula, forward | {name: 0}) <= 0:
                catalysts.append(name)
            elif not math.isclose(usual, scarce, rel_tol=1e-13):
                modifiers[name] = 1 if usual > scarce else -1
        reversible = self._rate(formula, dict.fromkeys(reactants, 0)) < 0
        return Reaction(reactants, products, reversible, tuple(catalysts), modifiers)
